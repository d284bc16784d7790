"""The arq jobs: read payments, send intents, sweep."""
