// Making elements and wording figures. Text only ever enters the page as text, never as HTML.

export const find = (selector) => document.querySelector(selector);
export const findAll = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A user's name for something, which may be too long to show whole. */
export const named = (name, tag = "span") => element(tag, { className: "name", title: name }, name);

export const rgb = (colour) => `rgb(${colour.join(" ")})`;

export function swatch(colour) {
  const square = element("i", { className: "swatch" });
  square.style.background = rgb(colour);
  return square;
}

/** Halves round as in Python, so that the page and the files give one figure. */
export const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0, roundingMode: "halfEven" }).format;
export const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
