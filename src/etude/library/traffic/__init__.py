"""An agent's traffic with its model: recording it, and answering the turns that skills know.

Start at `relay`, which the proxy and `wrap` both drive. `intercept` decides a turn, `recorder`
stores episodes, and `wire` has one module for each model API.
"""
