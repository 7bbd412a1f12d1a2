"""Large libraries are imported where they are first used, so that commands start quickly. That may be on any thread.

Python locks each module, not each package. Two threads that enter one package by different modules can therefore
each find the other's module half made, as happens with SciPy 1.14 and 1.15. So such imports take turns.
"""

import os
from threading import RLock

IMPORT_LOCK = RLock()

if hasattr(os, "register_at_fork"):  # or else a child could wait for a thread that it does not have
    os.register_at_fork(
        before=IMPORT_LOCK.acquire, after_in_parent=IMPORT_LOCK.release, after_in_child=IMPORT_LOCK.release
    )
