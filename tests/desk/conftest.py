from tests.durability.conftest import open_shop, shop, url_shop

__all__ = ["open_shop", "shop", "url_shop"]
