"""Chat and embedding models. Importing this package loads neither LangChain nor an HTTP library."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
