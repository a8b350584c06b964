// The whole spine, with a ring for each mark and a line at the axial slice.

function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

export class Overview {
  // `on` handles select(mark) and goToHeight(z).
  constructor(svg, { size, middle_yz_mm: middle, pixels_per_mm: scale }, on) {
    const [width, height] = size;
    this.toPixels = ([, y, z]) => [(y - middle[0]) * scale + width / 2, (middle[1] - z) * scale + height / 2];
    this.image = shape("image", { width, height });
    this.line = shape("line", { x1: 0, x2: width });
    this.rings = shape("g", {});
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.replaceChildren(this.image, this.line, this.rings);
    svg.onclick = (event) => {
      if (event.target.mark) return on.select(event.target.mark);
      const { y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
      on.goToHeight(middle[1] - (y - height / 2) / scale);
    };
  }

  draw(pictureUrl, rings, cursor) {
    if (this.image.getAttribute("href") !== pictureUrl) this.image.setAttribute("href", pictureUrl);
    for (const end of ["y1", "y2"]) this.line.setAttribute(end, this.toPixels(cursor)[1]);
    this.rings.replaceChildren(
      ...rings.map(({ mark, centre, kind, selected }) => {
        const [cx, cy] = this.toPixels(centre);
        return Object.assign(shape("circle", { cx, cy, r: 13, class: kind, "aria-current": selected }), { mark });
      }),
    );
  }
}
