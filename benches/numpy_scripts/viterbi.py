"""A decoder in float32: the most likely states of a hidden Markov model, and the likelihood of what was observed."""

import numpy as np

STATES, SYMBOLS, LENGTH = 24, 12, 5500


def random_model(rng):
    transitions = rng.random((STATES, STATES)) + 6 * np.eye(STATES)
    transitions[rng.random((STATES, STATES)) < 0.2] = 0
    emissions = rng.random((STATES, SYMBOLS)) ** 3
    return [(table / table.sum(axis=1, keepdims=True)).astype(np.float32) for table in (transitions, emissions)]


def viterbi(observed, transitions, emissions):
    with np.errstate(divide="ignore"):
        log_transitions, log_emissions = np.log(transitions), np.log(emissions)
    score = np.zeros((len(observed), STATES), dtype=np.float32)
    back = np.zeros((len(observed), STATES), dtype=np.int16)
    score[0] = log_emissions[:, observed[0]]
    for t in range(1, len(observed)):
        for state in range(STATES):
            best, origin = -np.inf, 0
            for previous in range(STATES):
                candidate = score[t - 1, previous] + log_transitions[previous, state]
                if candidate > best:
                    best, origin = candidate, previous
            score[t, state] = best + log_emissions[state, observed[t]]
            back[t, state] = origin
    path = [int(score[-1].argmax())]
    for t in range(len(observed) - 1, 0, -1):
        path.append(int(back[t, path[-1]]))
    return path[::-1], score[-1].max()


def likelihood(observed, transitions, emissions):
    alpha = np.full(STATES, 1 / STATES, dtype=np.float32)
    total = 0.0
    for symbol in observed:
        following = np.zeros_like(alpha)
        for state in range(STATES):
            mass = np.float32(0)
            for previous in range(STATES):
                mass += alpha[previous] * transitions[previous, state]
            following[state] = mass * emissions[state, symbol]
        scale = following.sum()
        total += np.log(scale)
        alpha = following / scale
    return total


rng = np.random.default_rng(7)
model = random_model(rng)
observed = rng.integers(0, SYMBOLS, LENGTH)
path, score = viterbi(observed, *model)
print(sum(path), path[:12], score, likelihood(observed, *model))
