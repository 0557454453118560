package route

import "context"

// listOf reads a tenant's rows, or with no tenant everyone's, in their public form.
func listOf[Row, T any](ctx context.Context, r *Router, tenant string, read func(context.Context, string) ([]Row, error), convert func(Row) T) ([]T, error) {
	if tenant != "" {
		if err := requireTenant(ctx, r.store.Reader, tenant); err != nil {
			return nil, err
		}
	}
	rows, err := read(ctx, tenant)
	return mapped(rows, convert), err
}

// mapped converts each item. The result is never nil, so that JSON shows a list.
func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
