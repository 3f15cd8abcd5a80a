package main

import "github.com/nats-io/nats.go"

func init() {
	scenarios["max-payload"] = scenario{config: "max_payload: 1024", run: maxPayload}
	scenarios["max-subscriptions"] = scenario{config: "max_subscriptions: 1", run: maxSubscriptions}
	scenarios["drain"] = scenario{run: drain}
}

func maxPayload(url string) {
	nc := connect(url)
	equal(nc.MaxPayload(), 1024)
	sub := must(nc.SubscribeSync("blobs"))
	fails(nc.Publish("blobs", make([]byte, 1025)), nats.ErrMaxPayload)
	check(nc.Publish("blobs", make([]byte, 1024)))
	equal(len(must(sub.NextMsg(patience)).Data), 1024)
}

func maxSubscriptions(url string) {
	errs := make(chan error, 1)
	nc := connect(url, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		errs <- err
	}))
	must(nc.SubscribeSync("first"))
	must(nc.SubscribeSync("second"))
	fails(await(errs), nats.ErrMaxSubscriptionsExceeded)
}

func drain(url string) {
	closed := make(chan struct{})
	pub, nc := connect(url), connect(url, nats.ClosedHandler(func(*nats.Conn) { close(closed) }))
	var handled []string
	must(nc.Subscribe("work", func(msg *nats.Msg) { handled = append(handled, string(msg.Data)) }))
	flush(nc)
	sent := publishNumbers(pub, "work", 1000)
	flush(pub)
	check(nc.Drain())
	await(closed)
	equal(handled, sent)
	expectNoResponders(pub, "work")
}
