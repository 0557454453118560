//go:build !unix

package listener

// full cannot be told here, so a sender waits its longest for a client that has stopped reading.
func full(transport) bool { return false }
