"""`python -m uoplift`. Names bound here must be listed in `_launcher._renew_main_module`."""

from uoplift import _launcher

if __name__ == "__main__":
    _launcher.main()
