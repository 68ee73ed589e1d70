"""Forward calls with the names and arguments of MXNet, Paddle, MindSpore and pylearn2."""
