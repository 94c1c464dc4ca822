"""PYTEST_DONT_REWRITE: leads pytest to run-phase's plugin, under the name `pydoc_data`.

pytest fails if it cannot import what PYTEST_PLUGINS names, and a command may replace PYTHONPATH or go to another host.
There this name is an empty package of the standard library, so pytest runs without the plugin. Any Python can get here.
"""

import os
import sys

__path__ = [os.path.join(os.path.dirname(os.__file__), __name__)]

if sys.version_info >= (3, 8) and getattr(sys.modules.get("pytest"), "version_tuple", (0,))[0] >= 7:  # noqa: UP036
    pytest_plugins = ["ci_guards_plugin"]
