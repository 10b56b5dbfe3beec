import { expect, test } from "vitest";
import { total } from "./order";

test("adds up the lines", () => expect(total([{ cents: 250, count: 2 }, { cents: 99, count: 1 }])).toBe(599));
test("refuses an empty line", () => expect(() => total([{ cents: 1, count: 0 }])).toThrow());
