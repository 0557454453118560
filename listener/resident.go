package listener

// A handler has its connection on its goroutine's stack, and so that stays in its process.

func (c *conn) handlerRests() bool { return true }
func (c *conn) handlerProceeds()   {}

func (c *conn) handlerLeaves(*pairs) (*Moving, error) {
	c.stream.drain()
	return nil, nil
}
