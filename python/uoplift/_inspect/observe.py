"""`python -m uoplift._inspect.observe PURPOSE FOLDER [options] PROGRAM...`: the launcher, with the observer on."""

from uoplift._inspect import observer as _launcher

_launcher.main()
