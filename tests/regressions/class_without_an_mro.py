# mode: eager
# A metaclass's `mro` sees a class that has none yet, and watching that class read it.
class Meta(type):
    def mro(cls):
        seen = [(cls.__mro__ is None, cls.__name__, isinstance(1, cls), getattr(cls, "x", 0)) for _ in range(30)]
        print(seen[-1])
        return super().mro()


for _ in range(5):

    class Made(metaclass=Meta):
        x = 1
