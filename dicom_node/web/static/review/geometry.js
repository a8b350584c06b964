// Points and directions in LPS millimetres.

export const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
export const moved = (point, direction, by) => point.map((value, axis) => value + by * direction[axis]);
export const difference = (to, from) => moved(to, from, -1);
export const distance = (a, b) => Math.hypot(...difference(a, b));
export const rounded = (point) => point.map((value) => +value.toFixed(2));
