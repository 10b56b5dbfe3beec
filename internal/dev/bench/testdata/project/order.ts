import { z } from "zod";

const Order = z.array(z.object({ cents: z.number().int(), count: z.number().positive() }));

export function total(order: unknown): number {
  return Order.parse(order).reduce((sum, line) => sum + line.cents * line.count, 0);
}
