"""An agent framework for real customers and real money, in English and Chinese."""
