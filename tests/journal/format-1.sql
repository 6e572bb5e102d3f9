-- Format 1, as SQLite dumps it. Every later release must open it; never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE snowland_journal (
        id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, time DOUBLE PRECISION NOT NULL, actor TEXT NOT NULL,
        kind TEXT NOT NULL, user_id TEXT, thread_id TEXT, run_id TEXT, agent TEXT, data TEXT NOT NULL);
INSERT INTO "snowland_journal" VALUES(1,'e203b4fb2a26b075878fb533',1.79820949830877876282e+09,'user','message','ann','t1','53271dc78f8b1dcc033acad6','support','{"text": "请退款"}');
INSERT INTO "snowland_journal" VALUES(2,'call:21f3cd72fb2afd0446c2ea63',1.79820949837277340886e+09,'agent','call','ann','t1','53271dc78f8b1dcc033acad6','support','{"id": "21f3cd72fb2afd0446c2ea63", "tool": "refund", "tool_input": {"amount": 90}}');
INSERT INTO "snowland_journal" VALUES(3,'request:21f3cd72fb2afd0446c2ea63',1.79820949837816715238e+09,'agent','request','ann','t1','53271dc78f8b1dcc033acad6','support','{"id": "21f3cd72fb2afd0446c2ea63", "tool": "refund", "tool_input": {"amount": 90}, "expires_at": null}');
INSERT INTO "snowland_journal" VALUES(4,'decision:21f3cd72fb2afd0446c2ea63',1.79820949838937163348e+09,'approver','decision','ann','t1','53271dc78f8b1dcc033acad6','support','{"id": "21f3cd72fb2afd0446c2ea63", "tool": "refund", "tool_input": {"amount": 90}, "expires_at": null, "status": "approved", "approver": "maria", "reason": "One item", "edited_input": {"amount": 40}, "decided_at": 1798209498.3889885}');
INSERT INTO "snowland_journal" VALUES(5,'5988c9f4e75cbb4cdffaf64b',1.79820949840710330013e+09,'system','outcome','ann','t1','53271dc78f8b1dcc033acad6','support','{"id": "21f3cd72fb2afd0446c2ea63", "tool": "refund", "tool_input": {"amount": 40}, "success": false, "status": "unknown", "result": null, "error": "OutcomeUnknownError: no reply"}');
INSERT INTO "snowland_journal" VALUES(6,'184cabda607f66d03aed90b2',1.79820949840864181519e+09,'agent','answer','ann','t1','53271dc78f8b1dcc033acad6','support','{"text": "我无法确认这项操作是否已经完成，结果未知。在有人核实之前，我不会重复执行。", "route": "model"}');
INSERT INTO "snowland_journal" VALUES(7,'1ab5cb973bcbfadf487a1826',1.79820949841008520132e+09,'approver','settled','ann','t1',NULL,'support','{"id": "21f3cd72fb2afd0446c2ea63", "tool": "refund", "tool_input": {"amount": 40}, "happened": true, "by": "person", "result": "paid", "error": null}');
INSERT INTO "snowland_journal" VALUES(8,'e934b5b5c4846961137a10b1',1.7982094984101381302e+09,'system','shipped','ann',NULL,NULL,NULL,'{"order": "A7"}');
CREATE TABLE snowland_versions (component TEXT PRIMARY KEY, version INTEGER);
INSERT INTO "snowland_versions" VALUES('journal',1);
CREATE INDEX snowland_journal_user ON snowland_journal (user_id, id);
CREATE INDEX snowland_journal_thread ON snowland_journal (thread_id, id);
CREATE TRIGGER snowland_journal_update BEFORE UPDATE ON snowland_journal
           BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;
CREATE TRIGGER snowland_journal_delete BEFORE DELETE ON snowland_journal
           BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;
CREATE TRIGGER snowland_journal_replace BEFORE INSERT ON snowland_journal
           WHEN EXISTS (SELECT 1 FROM snowland_journal WHERE id = NEW.id OR key = NEW.key)
           BEGIN SELECT RAISE(IGNORE); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('snowland_journal',8);
COMMIT;
