"""A user's memories as a LangChain retriever."""

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from .entries import checked_query
from .vector import VectorMemory


class MemoryRetriever(BaseRetriever):
    memory: VectorMemory
    top_k: int = 4
    user_id: str | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        query = checked_query(query, self.top_k)
        entries = self.memory.select(query, self.user_id, lambda selection: selection.nearest(self.top_k))
        return [
            Document(found["text"], id=found["id"], metadata={"date": found["date"], **found["metadata"]})
            for found in (entry.to_dict() for entry in entries[: self.top_k])
        ]
