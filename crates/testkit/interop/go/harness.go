package main

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/nats-io/nats.go"
)

// patience is the longest that a scenario waits for anything. The checks below fail by
// panicking, so that the trace shows the scenario's line.
const patience = 10 * time.Second

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func equal[T any](got, want T) {
	if !reflect.DeepEqual(got, want) {
		panic(fmt.Sprintf("got %v, want %v", got, want))
	}
}

func fails(got, want error) {
	if !errors.Is(got, want) {
		panic(fmt.Sprintf("got error %v, want %v", got, want))
	}
}

func await[T any](events <-chan T) T {
	select {
	case event := <-events:
		return event
	case <-time.After(patience):
		panic("nothing happened in time")
	}
}

// connect does not reconnect, which would hide a connection that the server dropped.
func connect(url string, options ...nats.Option) *nats.Conn {
	defaults := []nats.Option{nats.NoReconnect(), nats.Timeout(patience)}
	return must(nats.Connect(url, append(defaults, options...)...))
}

// flush makes a round trip on each connection in turn. With publishers before subscribers, all
// that was published has arrived afterwards.
func flush(connections ...*nats.Conn) {
	for _, nc := range connections {
		check(nc.FlushTimeout(patience))
	}
}

// arrived takes the payloads that sub is holding.
func arrived(sub *nats.Subscription) []string {
	count, _, err := sub.Pending()
	check(err)
	payloads := []string{}
	for range count {
		payloads = append(payloads, string(must(sub.NextMsg(patience)).Data))
	}
	return payloads
}

// publishNumbers publishes "0", "1" and so on, and returns those payloads.
func publishNumbers(nc *nats.Conn, subject string, count int) []string {
	payloads := make([]string, count)
	for i := range payloads {
		payloads[i] = fmt.Sprint(i)
		check(nc.Publish(subject, []byte(payloads[i])))
	}
	return payloads
}

// serve answers requests on subject with prefix and the request's payload.
func serve(nc *nats.Conn, subject, prefix string) {
	must(nc.Subscribe(subject, func(request *nats.Msg) {
		check(request.Respond([]byte(prefix + string(request.Data))))
	}))
	flush(nc)
}
