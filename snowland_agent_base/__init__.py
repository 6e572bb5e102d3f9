"""An agent framework for real customers and real money, in English and Chinese.

The public names are listed in `__init__.pyi`. Each is imported from its module on first use, so a program
pays only for the parts that it touches.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
