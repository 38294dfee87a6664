"""Render the templates. Whoever wrote a text, it stays text, and loads nothing."""

import html
import re
from typing import Any
from xml.etree.ElementTree import tostring

import mistune
from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

PRODUCT, HIDDEN_STAR = re.compile(r"(?<=[\w)\]])\*\*?(?=[\w(])"), "\ue000"
# As Jupyter finds it: $$x$$, an environment, or $x$.
MATH = (
    r"\$\$(?P<display>[^$]+)\$\$|(?P<environment>\\begin\{(?P<name>\w+\*?)\}[^$]*?\\end\{(?P=name)\})"
    r"|\$(?P<inline>[^$]+)\$"
)
LAYOUT = re.compile(
    r"display\w*|math(variant|size)|\w*(align|spac\w+|size|thickness)|stretchy|accent\w*|width"
)


class _Renderer(mistune.HTMLRenderer):
    def image(self, text: str, url: str, title: str | None = None) -> str:
        return f"[a picture, which is in the notebook: {text}]"

    def heading(self, text: str, level: int, **attrs: object) -> str:
        return f"<p><strong>{text}</strong></p>"

    def math(self, tex: str, display: str) -> str:
        """Turn TeX into MathML, which a browser draws with no script."""
        try:
            root = convert_to_element(tex.replace(HIDDEN_STAR, "*"), display=display)
        except Exception:  # it has a dozen errors for broken TeX, with no common base
            return f"<code>{escape(tex)}</code>"
        for node in root.iter():
            node.text = html.unescape(node.text or "")
            node.attrib = {k: v for k, v in node.attrib.items() if LAYOUT.fullmatch(k)}
        return tostring(root, encoding="unicode")


def _parse_math(_: Any, found: re.Match[str], state: Any) -> int:
    tex = found["inline"] or found["display"] or found["environment"]
    display = "inline" if found["inline"] else "block"
    state.append_token({"type": "math", "raw": tex, "attrs": {"display": display}})
    return found.end()


_MARKDOWN = mistune.create_markdown(renderer=_Renderer(), plugins=["table", "strikethrough"])
_MARKDOWN.inline.register("math", MATH, _parse_math, before="escape")


def markdown(text: str) -> Markup:
    """Render Markdown. A product's star is hidden meanwhile, or 3*3*16 would be 3316."""
    # Inside $$, a line that starts with + or - is no list.
    text = re.sub(r"\$\$[^$`]+\$\$", lambda found: found[0].replace("\n", " "), text)
    hidden = PRODUCT.sub(lambda stars: HIDDEN_STAR * len(stars[0]), text)
    return Markup(str(_MARKDOWN(hidden)).replace(HIDDEN_STAR, "*"))


def code(source: str) -> Markup:
    coloured = highlight(source, PythonLexer(), HtmlFormatter(nowrap=True))
    return Markup(f'<pre class="code">{coloured}</pre>')


def backticks(text: str) -> Markup:
    """Render text that is not Markdown but for its backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def render(template: str, **values: object) -> str:
    """Fill a file of templates/."""
    return _TEMPLATES.get_template(template).render(values)


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"backticks": backticks, "code": code, "markdown": markdown}
_COLOURS = HtmlFormatter().get_token_style_defs(".code")  # type: ignore[no-untyped-call]
_TEMPLATES.globals["code_colours"] = Markup("\n".join(_COLOURS))
