"""The one reader of users' files. Whatever is wrong raises an `InputError` that names the file and line."""

from .decoding import decode, read_bytes, read_text
from .documents import YamlList, YamlMapping, load_yaml
from .office import DOCUMENT_SUFFIXES, NoTextError, read_document
from .records import read_records
from .tables import NoHeaderError, Row, read_json_pairs, read_table

__all__ = [
    "DOCUMENT_SUFFIXES",
    "NoHeaderError",
    "NoTextError",
    "Row",
    "YamlList",
    "YamlMapping",
    "decode",
    "load_yaml",
    "read_bytes",
    "read_document",
    "read_json_pairs",
    "read_records",
    "read_table",
    "read_text",
]
