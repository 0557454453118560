package pack

// Shape describes a value that Unpack gives.
type Shape struct {
	Type    string // of a field, as the layout has it
	Number  bool
	Element *Shape           // of a list
	Fields  map[string]Shape // of an object
}

// Shape describes what Unpack gives.
func (l *Layout) Shape() Shape { return l.root.shape() }

func (f *field) shape() Shape {
	if f.kind.isText() {
		return Shape{Type: f.written}
	}
	element := Shape{Number: f.kind != group && f.kind != cstring}
	if f.kind == group {
		element.Fields = map[string]Shape{}
	}
	for _, member := range f.fields {
		if member.name != skipped {
			element.Fields[member.name] = member.shape()
		}
	}
	if f.count == single {
		element.Type = f.written
		return element
	}
	return Shape{Type: f.written, Element: &element}
}
