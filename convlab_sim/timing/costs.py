"""How many of a GPU's instructions each of LLVM's becomes. Loads and stores are counted apart."""

import re
from collections import defaultdict

from convlab_sim.flow import Flow, Instruction

BARRIER = r".*@llvm\.nvvm\.bar|.*asm .*\bbar(rier)?\.(cta\.)?sync"
COSTS = {  # the first pattern that matches gives the kind and the number
    r"phi|load|store|alloca|ret|br label|[sz]ext|trunc|bitcast|addrspace|\w*ptr\w*int|inttoptr"
    r"|extractvalue|fneg|unreachable|.*@(sim\.(thread|block|grid|bits|fabs|wmma)|llvm\.mem)"
    r"|.*@sim\.shared_address|.*asm \w* ?\"(\"|[^\"]*(ldmatrix|stmatrix|cp\.async\.c[ag]))"
    r"|getelementptr.*, i\d+ -?\d+$": ("integer", 0),
    BARRIER: ("barrier", 1),
    r".*@sim\.(shuffle|ballot)": ("shuffle", 1),
    r"udiv \w+ \S+, \d|urem \w+ \S+, \d": ("integer", 2),
    r"[su](div|rem) (exact )?\w+ \S+, -?\d": ("integer", 4),
    r"[su](div|rem) (exact )?i64": ("integer", 30),
    r"[su](div|rem)": ("integer", 17),
    r"(fdiv|.*@sim\.(sqrt|exp|log|sin|cos|tan|pow|erf|atan)).* double": ("double", 25),
    r"fdiv|.*@sim\.(sqrt|exp)": ("float", 9),
    r".*@sim\.(log|sin|cos|tan|pow|erf|atan)": ("float", 25),
    r"(f(add|sub|mul)|.*@sim\.fm).* double": ("double", 1),
    r"f(add|sub|mul) (half|bfloat)": ("float", 0.75),  # one instruction can take a pair
    r"f(add|sub|mul)|.*@sim\.fm[au]": ("float", 1),
    r"[su]itofp|fpto[su]i|.*@sim\.(rsqrt|floor|ceil|rint|round|trunc)": ("float", 4),
    r"": ("integer", 1),
}
FUSED = {  # an instruction is free if it matches, and so does every one that uses it
    "fmul": r"f(add|sub)",
    "mul|shl": r"add|sub|or disjoint|getelementptr",
    r"(add|or disjoint) .*, -?\d+$": r"[sz]ext|getelementptr",  # an offset in the load itself
    "icmp": r"(and|or|select) i1 [^,]*, (i1 )?%",  # a comparison can join in an earlier one
}


PATTERNS = [(re.compile(pattern), cost) for pattern, cost in COSTS.items()]


def instruction_costs(block: list[Instruction], flow: Flow) -> dict[tuple[int, str], float]:
    """A basic block's instructions, by source line and kind."""
    costs: dict[tuple[int, str], float] = defaultdict(float)
    for each in block:
        uses = next((uses for first, uses in FUSED.items() if re.match(first, each.text)), None)
        if not (uses and all(re.match(uses, user.text) for user in flow.users[each.out])):
            kind, count = next(cost for pattern, cost in PATTERNS if pattern.match(each.text))
            costs[each.line, kind] += count
    return {key: count for key, count in costs.items() if count}
