"""Backtracking search: solve sudoku puzzles by trying digits in the cell that has the fewest candidates."""

PUZZLES = [
    "800000000003600000070090200050007000000045700000100030001000068008500010090000400",
    "530070000600195000098000060800060003400803001700020006060000280000419005000080079",
    "005300000800000020070010500400005300010070006003200080060500009004000030000009700",
    "100007090030020008009600500005300900010080002600004000300000010040000007007000300",
    "020000000000600003074080000000003002080040010600500000000010780500009000000000040",
]


def is_allowed(board, row, col, digit):
    if digit in board[row]:
        return False
    for r in range(9):
        if board[r][col] == digit:
            return False
    top, left = 3 * (row // 3), 3 * (col // 3)
    for r in range(top, top + 3):
        for c in range(left, left + 3):
            if board[r][c] == digit:
                return False
    return True


def most_constrained(board):
    best = None
    for row in range(9):
        for col in range(9):
            if board[row][col] == 0:
                options = [digit for digit in range(1, 10) if is_allowed(board, row, col, digit)]
                if best is None or len(options) < len(best[2]):
                    best = (row, col, options)
                    if len(options) <= 1:
                        return best
    return best


def solve(board, stats):
    cell = most_constrained(board)
    if cell is None:
        return True
    row, col, options = cell
    for digit in options:
        stats["guesses"] += 1
        board[row][col] = digit
        if solve(board, stats):
            return True
    board[row][col] = 0
    return False


def main():
    for puzzle in PUZZLES:
        board = [[int(ch) for ch in puzzle[i : i + 9]] for i in range(0, 81, 9)]
        for _ in range(2):
            work = [row[:] for row in board]
            stats = {"guesses": 0}
            solve(work, stats)
            assert all(sorted(row) == list(range(1, 10)) for row in work)
            print("".join(map(str, work[0])), stats["guesses"])
            board = [list(column) for column in zip(*board)]


if __name__ == "__main__":
    main()
