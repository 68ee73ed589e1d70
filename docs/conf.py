"""Sphinx settings. The pictures of windows and boxes are drawn from the library's own results at each build."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import figures

project = "pooling"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 2
html_theme = "furo"
html_title = "pooling"
autodoc_typehints = "none"
autodoc_mock_imports = ["torchvision"]
napoleon_use_rtype = False

figures.draw_all(Path(__file__).parent / "_build" / "figures")
