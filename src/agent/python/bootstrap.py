import sys

# Files in the working directory must not take the place of the standard library's.
sys.path[:] = filter(None, sys.path)

import os

for name in sys.argv[1:]:
    module = sys.modules[name] = type(sys)(name)
    exec(compile(os.environ.pop(name), f"<{name}>", "exec"), vars(module))  # noqa: S102
sys.modules["toolgate_worker"].main()
