"""The latest plans, found by the identity of their arguments. Hashing those would take a fifth of a small call."""

cimport cython
from libc.string cimport memcmp


cdef class Recent:
    """Each plan is kept with all that its key points to, so that no address can come to mean something else.

    Without the GIL, the critical sections keep a key and its plan together.
    """

    def __init__(self):
        self.clear()

    def clear(self):
        cdef list plans = [None] * (1 << RECENT_BITS)
        with cython.critical_section(self):
            self.plans, plans = plans, self.plans

    cdef recall(self, int slot, const Key* key):
        if slot < 0:
            return None
        with cython.critical_section(self):
            entry = None if memcmp(key, &self.keys[slot], sizeof(Key)) else self.plans[slot]
        return None if entry is None else (<tuple>entry)[0]

    cdef remember(self, int slot, const Key* key, tuple plan_and_arguments):
        if slot >= 0:
            with cython.critical_section(self):
                # The old entry is freed only afterwards, since that may run code which leaves the section.
                _replaced = self.plans[slot]
                self.keys[slot], self.plans[slot] = key[0], plan_and_arguments
