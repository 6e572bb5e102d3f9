-- Format 1, as SQLite dumps it. Every later release must open it; never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE snowland_panels (
            owner TEXT NOT NULL, id TEXT NOT NULL, slot INTEGER, recipe TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL, archived_at DOUBLE PRECISION,
            PRIMARY KEY (owner, id), UNIQUE (owner, slot));
INSERT INTO "snowland_panels" VALUES('ann','7b444cecea3c',0,'{"title": "持仓", "tool": "holdings", "arguments": {"least": 2}, "transform": "rows", "columns": [{"title": "市值", "expr": "price * shares"}], "rows_key": "stocks"}',1.79820949853206133841e+09,NULL);
INSERT INTO "snowland_panels" VALUES('ann','355198764adb',1,'{"title": "Total", "tool": "holdings", "arguments": {}, "transform": "sum", "columns": [{"title": "市值", "expr": "price * shares"}], "rows_key": "stocks"}',1.79820949854056215291e+09,NULL);
INSERT INTO "snowland_panels" VALUES('ann','44bc48b5d4a4',NULL,'{"title": "Old", "tool": "holdings", "arguments": {}, "transform": "rows", "columns": [], "rows_key": "stocks"}',1.79820949855179810518e+09,1.79820949857642221449e+09);
INSERT INTO "snowland_panels" VALUES('','4f790b8e9d29',0,'{"title": "Count", "tool": "holdings", "arguments": {}, "transform": "count", "columns": [], "rows_key": "stocks"}',1.79820949856469392775e+09,NULL);
CREATE TABLE snowland_versions (component TEXT PRIMARY KEY, version INTEGER);
INSERT INTO "snowland_versions" VALUES('panels',1);
COMMIT;
