package channel_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/txco/txco/channel"
)

// An HTTP client reaches a web server on the host's network.
func ExampleClient_DialContext() {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "hello from the far side")
	}))
	defer web.Close()
	url, stop := startExampleHost("secret")
	defer stop()

	client, err := channel.NewClient(channel.ClientOptions{URL: url, Token: "secret"})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	browser := &http.Client{Transport: &http.Transport{DialContext: client.DialContext}}
	defer browser.CloseIdleConnections()
	response, err := browser.Get(web.URL)
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(string(body))
	// Output: hello from the far side
}

// startExampleHost stands in for "txco ahp serve", for one client.
func startExampleHost(token string) (url string, stop func()) {
	host, err := channel.NewHost(channel.HostOptions{Token: token})
	if err != nil {
		log.Panic(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if conn, err := listener.Accept(); err == nil {
			_ = host.ServeConn(context.Background(), conn) // until the client leaves
		}
	}()
	return "ws://" + listener.Addr().String(), func() { listener.Close(); <-done }
}
