// Command txco is a programmable TCP front door. To add a protocol handler,
// copy this file and give it a blank import of the handler's package.
package main

import "github.com/txco/txco/cmd"

func main() { cmd.Execute() }
