// Painting many round points straight into pixels, which is far faster than drawing shapes.

export function paintPoints(image, indices, xs, ys, colourOf, radius, opacity, ratio) {
  const reach = Math.ceil(radius * ratio);
  const stamp = []; // pixel offsets and how much of each the point covers
  for (let dy = -reach; dy <= reach; dy++) {
    for (let dx = -reach; dx <= reach; dx++) {
      const cover = Math.min(radius * ratio + 0.5 - Math.hypot(dx, dy), 1);
      if (cover > 0) stamp.push(4 * (dy * image.width + dx), cover * opacity);
    }
  }
  const pixels = image.data;
  for (const index of indices) {
    const centre =
      4 * (Math.round(ys[index] * ratio) * image.width + Math.round(xs[index] * ratio));
    if (Number.isNaN(centre)) continue;
    const colour = colourOf(index);
    for (let k = 0; k < stamp.length; k += 2) {
      const at = centre + stamp[k];
      const alpha = stamp[k + 1] + (pixels[at + 3] / 255) * (1 - stamp[k + 1]);
      const share = stamp[k + 1] / alpha;
      pixels[at] += share * (colour[0] - pixels[at]);
      pixels[at + 1] += share * (colour[1] - pixels[at + 1]);
      pixels[at + 2] += share * (colour[2] - pixels[at + 2]);
      pixels[at + 3] = 255 * alpha;
    }
  }
}
