package main

import (
	"bytes"
	"slices"

	"github.com/nats-io/nats.go"
)

func init() {
	scenarios["pub-sub-order"] = scenario{run: pubSubOrder}
	scenarios["wildcards"] = scenario{run: wildcards}
	scenarios["queue-groups"] = scenario{run: queueGroups}
	scenarios["headers"] = scenario{run: headers}
	scenarios["unsubscribe"] = scenario{run: unsubscribe}
	scenarios["auto-unsubscribe"] = scenario{run: autoUnsubscribe}
	scenarios["no-echo"] = scenario{run: noEcho}
	scenarios["large-payloads"] = scenario{run: largePayloads}
}

func pubSubOrder(url string) {
	pub, a, b := connect(url), connect(url), connect(url)
	first, second := must(a.SubscribeSync("numbers")), must(b.SubscribeSync("numbers"))
	flush(a, b)
	sent := publishNumbers(pub, "numbers", 10_000)
	flush(pub, a, b)
	equal(arrived(first), sent)
	equal(arrived(second), sent)
}

func wildcards(url string) {
	nc := connect(url)
	star, tail := must(nc.SubscribeSync("a.*")), must(nc.SubscribeSync("a.>"))
	middle := must(nc.SubscribeSync("*.b.*"))
	for _, subject := range []string{"a", "a.b", "a.b.c", "x.b.c", "x.y"} {
		check(nc.Publish(subject, []byte(subject)))
	}
	flush(nc)
	equal(arrived(star), []string{"a.b"})
	equal(arrived(tail), []string{"a.b", "a.b.c"})
	equal(arrived(middle), []string{"a.b.c", "x.b.c"})
}

func queueGroups(url string) {
	pub, a, b := connect(url), connect(url), connect(url)
	first := must(a.QueueSubscribeSync("work", "workers"))
	second := must(b.QueueSubscribeSync("work", "workers"))
	audit := must(b.QueueSubscribeSync("work", "audit"))
	flush(a, b)
	sent := publishNumbers(pub, "work", 1000)
	flush(pub, a, b)
	equal(arrived(audit), sent)
	one, other := arrived(first), arrived(second)
	equal(slices.Sorted(slices.Values(slices.Concat(one, other))), slices.Sorted(slices.Values(sent)))
	// A fair choice gives each 500, give or take 16.
	equal(min(len(one), len(other), 350), 350)
}

func headers(url string) {
	nc := connect(url)
	sub := must(nc.SubscribeSync("traced"))
	header := nats.Header{"Trace-Id": {"abc"}, "lower": {"one", "two: 2"}}
	for _, payload := range []string{"body", ""} {
		check(nc.PublishMsg(&nats.Msg{Subject: "traced", Header: header, Data: []byte(payload)}))
		msg := must(sub.NextMsg(patience))
		equal(msg.Header, header)
		equal(string(msg.Data), payload)
	}
}

// The client hides messages of a subscription that it has ended, so this scenario and the next
// ask the server: a request finds no responders.
func unsubscribe(url string) {
	nc := connect(url)
	sub := must(nc.SubscribeSync("news"))
	sent := publishNumbers(nc, "news", 1)
	flush(nc)
	equal(arrived(sub), sent)
	check(sub.Unsubscribe())
	expectNoResponders(nc, "news")
}

func autoUnsubscribe(url string) {
	nc := connect(url)
	sub := must(nc.SubscribeSync("news"))
	check(sub.AutoUnsubscribe(3))
	sent := publishNumbers(nc, "news", 3)
	expectNoResponders(nc, "news")
	equal(arrived(sub), sent)
}

func noEcho(url string) {
	quiet, other := connect(url, nats.NoEcho()), connect(url)
	own, others := must(quiet.SubscribeSync("chat")), must(other.SubscribeSync("chat"))
	flush(quiet, other)
	check(quiet.Publish("chat", []byte("quiet")))
	flush(quiet)
	check(other.Publish("chat", []byte("other")))
	flush(other, quiet)
	equal(arrived(own), []string{"other"})
	equal(arrived(others), []string{"quiet", "other"})
}

func largePayloads(url string) {
	pub, nc := connect(url), connect(url)
	sub := must(nc.SubscribeSync("blobs"))
	flush(nc)
	pattern := make([]byte, 1<<20)
	for i := range pattern {
		pattern[i] = byte(i % 251)
	}
	sizes := []int{0, 1, 4095, 65536, 1 << 20, 7, 1<<20 - 1}
	for _, size := range sizes {
		check(pub.Publish("blobs", pattern[:size]))
	}
	for _, size := range sizes {
		equal(bytes.Equal(must(sub.NextMsg(patience)).Data, pattern[:size]), true)
	}
}
