// Values as people read them.

export const ABSENT = "–";

/** To so many significant digits, except that no digit of the whole part is lost. @param {number} value @param {number} digits */
export const rounded = (value, digits) =>
  Math.abs(value) >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits));

/** Four significant digits. @param {number | null | undefined} value */
export function figure(value) {
  if (value == null) return ABSENT;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e9))
    return value.toExponential(3).replace(/\.?0*e\+?/, "e");
  return size >= 1000 ? count(value) : String(rounded(value, 4));
}

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 8 });

/** @param {number | null | undefined} value */
export const count = (value) => (value == null ? ABSENT : whole.format(value));

/** For an axis, whose ticks are round but may lie close together: 12.5K. @param {number} value */
export function compact(value) {
  const size = Math.abs(value);
  if (size < 1e-4 || size >= 1e12) return figure(value);
  return size >= 1e4 ? short.format(value) : String(rounded(value, 8));
}

/** Only all is 100%. @param {number | null | undefined} share */
export function percent(share) {
  if (share == null) return ABSENT;
  const nearlyAll = share > 0.999 && share < 1;
  return `${nearlyAll ? Math.min(share * 100, 99.99).toFixed(2) : (share * 100).toFixed(1)}%`;
}

/** @param {Api.Figure[] | null | undefined} interval */
export const range = (interval, show = figure) => interval?.map(show).join(" to ");

/** @param {number} amount @param {string} noun */
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (seconds == null) return ABSENT;
  const milliseconds = Number((seconds * 1000).toPrecision(2));
  if (milliseconds < 1000) return `${milliseconds} ms`;
  if (seconds < 60) return `${seconds < 10 ? seconds.toFixed(1) : Math.floor(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${count(hours / 24)} days`;
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** "batch_size" as "Batch size". @param {string} name */
export const words = (name) => sentence(name.replaceAll("_", " "));

/** A value of a spec. @param {unknown} value @returns {string} */
export function setting(value) {
  if (value == null) return ABSENT;
  if (Array.isArray(value)) return value.length ? value.map(setting).join(", ") : "none";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/**
 * A spec's values by dotted path, such as "optimizer.name".
 * @param {object} spec @returns {[string, unknown][]}
 */
export function flatten(spec, prefix = "") {
  return Object.entries(spec).flatMap(([name, value]) =>
    value && typeof value === "object" && !Array.isArray(value)
      ? flatten(value, `${prefix}${name}.`)
      : [[prefix + name, value]],
  );
}
