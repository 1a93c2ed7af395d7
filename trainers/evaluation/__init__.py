"""What is done with trained models: scoring, playtesting, recording and inspecting them. Nothing here learns."""
