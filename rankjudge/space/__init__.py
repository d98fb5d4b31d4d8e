"""The leaderboard as a site: served with Gradio, or written out as files."""
