import subprocess
import sys
import zlib

from langchain_core.embeddings import Embeddings

from snowland_agent_base.retrieval import terms

SYNONYMS = {"automobil": "car", "vehicl": "car"}


class HashedWords(Embeddings):
    """Texts are close when they share words. Another `salt` is another model of the same dimension."""

    def __init__(self, salt="", size=1021):
        self.salt, self.size, self.embedded = salt, size, []

    def embed_query(self, text):
        vector = [0.0] * self.size
        for term in terms(text):
            vector[zlib.crc32((SYNONYMS.get(term, term) + self.salt).encode()) % self.size] += 1
        return vector

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]


def in_another_process(code, *args):
    prelude = "import sys; from snowland_agent_base.memory import *\n"
    command = [sys.executable, "-c", prelude + code, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)
