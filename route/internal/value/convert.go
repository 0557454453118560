package value

import (
	"encoding/base64"
	"strconv"
	"strings"
)

// Text returns v as rules print it: a string's own bytes, "" for null, a number
// without an exponent, and a container as compact JSON.
func (v Value) Text() string {
	if v.node == &stringNode {
		return v.str()
	}
	if v.IsString() {
		return strings.Clone(v.str())
	}
	return string(v.AppendText(nil))
}

// AppendText appends what Text returns.
func (v Value) AppendText(dst []byte) []byte {
	switch {
	case v.IsString():
		return append(dst, v.str()...)
	case v.node == &intNode:
		return strconv.AppendInt(dst, int64(v.bits), 10)
	case v.IsNull():
		return dst
	case v.node == &floatNode && v.text == "":
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, 64)
	}
	return v.AppendJSON(dst)
}

// TextSize returns about how many bytes Text does.
func (a *Arena) TextSize(v Value) int {
	switch {
	case v.IsString():
		return len(v.text)
	case v.Kind() < Array:
		return v.Size() + v.escapes()
	}
	return a.EncodedSize(v)
}

// TextOf lends what Text returns, until a's next string is made.
func (a *Arena) TextOf(v Value) []byte {
	if v.IsString() {
		return v.Bytes()
	}
	return v.AppendText(a.Buffer(a.TextSize(v)))
}

// JSON returns the text of v as compact JSON.
func (a *Arena) JSON(v Value) Value {
	return a.String(v.appendJSON(a, a.Buffer(a.EncodedSize(v)), standard))
}

// Stored returns the text that AppendStored does.
func (a *Arena) Stored(v Value) string {
	size := a.EncodedSize(v)
	a.Charge(size)
	return asString(v.appendJSON(a, make([]byte, 0, size), lossless))
}

// Base64 returns the text of data in standard base64.
func (a *Arena) Base64(data []byte) Value {
	return a.String(base64.StdEncoding.AppendEncode(a.Buffer(base64.StdEncoding.EncodedLen(len(data))), data))
}

// Position returns the index of the first element of a list that equals v, or -1.
func (a *Arena) Position(list, v Value) int {
	i := 0
	for item := range list.Items() {
		a.Work(itemBytes + item.Size())
		if item.Kind() >= Array {
			a.Work(v.Size())
		}
		if a.Equal(item, v) {
			return i
		}
		i++
	}
	return -1
}

// Truth returns v as a condition reads it.
func (v Value) Truth() bool {
	switch v.Kind() {
	case Bool, Int:
		return v.bits != 0
	case Float:
		return v.Float() != 0
	case String:
		s := v.str()
		return s == "1" || strings.EqualFold(s, "t") || strings.EqualFold(s, "true")
	}
	return false
}

// Equal reports whether x and y are the same JSON value.
func (a *Arena) Equal(x, y Value) bool {
	switch {
	case x.IsNumber() && y.IsNumber():
		return CompareNumbers(x, y) == 0
	case x.Kind() != y.Kind():
		return false
	case x.Kind() == String:
		return x.str() == y.str()
	case x.Kind() == Object:
		return a.equalMembers(x, y)
	case x.Kind() == Array:
		return a.equalItems(x, y)
	}
	return x.bits == y.bits
}

func (a *Arena) equalItems(x, y Value) bool {
	if x.Len() != y.Len() {
		return false
	}
	var next uint32 // y's, on its tape or among its items
	if y.node.kind == parsed {
		next, _ = y.children()
	}
	for item := range x.Items() {
		var other Value
		if y.node.kind == parsed {
			other, next = y.valueAt(next), y.skip(next)
		} else {
			other, next = y.node.items[next], next+1
		}
		if !a.Equal(item, other) {
			return false
		}
	}
	return true
}

func (a *Arena) equalMembers(x, y Value) bool {
	var few [fewPlaces]uint32
	var places []uint32 // of y's keys, if it is parsed
	y.check()
	if y.node.kind == parsed {
		places = a.listPlaces(y, few[:0])
	}
	members := y.node.members
	for key, v := range a.borrowedMembers(x) {
		var other Member
		switch {
		case len(places) > 0:
			other, places = Member{y.stringAt(places[0]), y.valueAt(places[0] + 1)}, places[1:]
		case len(members) > 0:
			other, members = members[0], members[1:]
		}
		if !other.Value.Exists() || other.Key != key || !a.Equal(v, other.Value) {
			return false
		}
	}
	return len(places)+len(members) == 0
}
