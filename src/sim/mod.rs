//! A simulated OpenAI-compatible model server.
