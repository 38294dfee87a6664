"""Pictures of convolutions: explorers to point at, and stills. docs/explorers.md lists them."""

from convlab.viz.conv.explore import explore
from convlab.viz.explorer import Explorer
from convlab.viz.filters import explore_filters
from convlab.viz.inputs import resized
from convlab.viz.photos import photo, read_photo
from convlab.viz.picture import Picture
from convlab.viz.stills.channels import group_grids, layer_shapes, partial_maps
from convlab.viz.stills.charts import curves, loss_curve
from convlab.viz.stills.general import grids, images, together
from convlab.viz.stills.gpu import fragment_map, gpu_map, pipeline_timeline, register_tile
from convlab.viz.stills.matrices import ghost_matrix, im2col_copies
from convlab.viz.stills.windows import checkerboard, flip_stamps, gather_scatter, window_ruler
from convlab.viz.strides.explore import explore_layout
from convlab.viz.trace.maps import block_map, read_counts
from convlab.viz.trace.times import speed_steps, time_bars
from convlab.viz.trace.warp import explore_warp

__all__ = [
    "Explorer",
    "Picture",
    "block_map",
    "checkerboard",
    "curves",
    "explore",
    "explore_filters",
    "explore_layout",
    "explore_warp",
    "flip_stamps",
    "fragment_map",
    "gather_scatter",
    "ghost_matrix",
    "gpu_map",
    "grids",
    "group_grids",
    "im2col_copies",
    "images",
    "layer_shapes",
    "loss_curve",
    "partial_maps",
    "photo",
    "pipeline_timeline",
    "read_counts",
    "read_photo",
    "register_tile",
    "resized",
    "speed_steps",
    "time_bars",
    "together",
    "window_ruler",
]
