"""`python -m uoplift._inspect.observe PURPOSE FOLDER [options] PROGRAM...`: the launcher, with the observer on."""

# The launcher knows to leave this one name out of the program's `__main__`.
from uoplift._inspect import observer as _launcher

_launcher.main()
