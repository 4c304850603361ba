"""Image processing on uint8: equalize, blur, find the edges, dither, and label the regions."""

import numpy as np

HEIGHT, WIDTH = 300, 400


def photograph():
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    waves = 90 + 50 * np.sin(x / 23) * np.cos(y / 31) + 25 * np.sin((x + y) / 9)
    return (waves + np.random.default_rng(3).normal(0, 4, waves.shape)).clip(0, 255).astype(np.uint8)


def equalize(image):
    counts = np.zeros(256, dtype=int)
    for row in image:
        for pixel in row:
            counts[pixel] += 1
    table = (np.cumsum(counts) * 255 / image.size).astype(np.uint8)
    result = np.empty_like(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            result[y, x] = table[image[y, x]]
    return result


def convolve(image, kernel):
    height, width = image.shape
    result = np.zeros((height, width))
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            total = 0.0
            for dy in range(3):
                for dx in range(3):
                    total += kernel[dy][dx] * image[y + dy - 1, x + dx - 1]
            result[y, x] = total
    return result


def edges(image):
    result = np.zeros_like(image)
    for y in range(1, HEIGHT - 1):
        for x in range(1, WIDTH - 1):
            across = int(image[y, x + 1]) - int(image[y, x - 1])
            down = int(image[y + 1, x]) - int(image[y - 1, x])
            result[y, x] = min(255, int(np.sqrt(across**2 + down**2) * 4))
    return result


def dither(image):
    work = image.astype(np.float32)
    result = np.zeros(image.shape, dtype=np.uint8)
    for y in range(HEIGHT - 1):
        for x in range(1, WIDTH - 1):
            new = 255 if work[y, x] > 127 else 0
            error = work[y, x] - new
            result[y, x] = new
            work[y, x + 1] += error * 7 / 16
            work[y + 1, x - 1] += error * 3 / 16
            work[y + 1, x] += error * 5 / 16
            work[y + 1, x + 1] += error / 16
    return result


def label(mask):
    labels = np.zeros(mask.shape, dtype=np.int32)
    count = 0
    for y in range(HEIGHT):
        for x in range(WIDTH):
            if mask[y, x] and not labels[y, x]:
                count += 1
                labels[y, x] = count
                stack = [(y, x)]
                while stack:
                    cy, cx = stack.pop()
                    for ny, nx in ((cy - 1, cx), (cy + 1, cx), (cy, cx - 1), (cy, cx + 1)):
                        if 0 <= ny < HEIGHT and 0 <= nx < WIDTH and mask[ny, nx] and labels[ny, nx] == 0:
                            labels[ny, nx] = count
                            stack.append((ny, nx))
    return count


image = equalize(photograph())
smooth = convolve(image, np.outer([1, 2, 1], [1, 2, 1]) / 16).astype(np.uint8)
sharp = convolve(smooth, np.array([[0.0, -1, 0], [-1, 5, -1], [0, -1, 0]]))
print(edges(smooth).sum(), dither(image).sum(), label(smooth > 160), sharp.sum())
