"""`learn report`: one page about runs, ours or mlagents-learn's."""
