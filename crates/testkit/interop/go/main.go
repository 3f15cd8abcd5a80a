// Command scenarios checks a server with nats.go. `cargo xtask interop go` runs it.
//
// A file of scenarios adds them to the table from an init function.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
)

type scenario struct {
	// config is what the server needs, on one line of nats-server's syntax.
	config string
	run    func(url string)
}

var scenarios = map[string]scenario{}

func main() {
	log.SetFlags(log.Lshortfile)
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "list":
		for _, name := range slices.Sorted(maps.Keys(scenarios)) {
			fmt.Printf("%s\t%s\n", name, scenarios[name].config)
		}
	case len(args) == 3 && args[0] == "run" && scenarios[args[1]].run != nil:
		scenarios[args[1]].run(args[2])
	case len(args) == 2 && args[0] == "cross":
		cross(args[1])
	default:
		log.Fatal("usage: scenarios list | scenarios run NAME URL | scenarios cross URL")
	}
}
