package main

import (
	"fmt"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
)

func init() {
	scenarios["request-reply"] = scenario{run: requestReply}
	scenarios["scatter-gather"] = scenario{run: scatterGather}
	scenarios["no-responders"] = scenario{run: noResponders}
}

func requestReply(url string) {
	serve(connect(url), "greet", "hello ")
	nc := connect(url)
	var requests sync.WaitGroup
	for i := range 200 {
		requests.Go(func() {
			reply := must(nc.Request("greet", fmt.Append(nil, i), patience))
			equal(string(reply.Data), fmt.Sprint("hello ", i))
		})
	}
	requests.Wait()
}

func scatterGather(url string) {
	for _, name := range []string{"a", "b", "c"} {
		serve(connect(url), "survey", name)
	}
	nc := connect(url)
	inbox := must(nc.SubscribeSync(nc.NewInbox()))
	check(nc.PublishRequest("survey", inbox.Subject, []byte("!")))
	var answers []string
	for range 3 {
		answers = append(answers, string(must(inbox.NextMsg(patience)).Data))
	}
	slices.Sort(answers)
	equal(answers, []string{"a!", "b!", "c!"})
}

func noResponders(url string) {
	nc := connect(url)
	expectNoResponders(nc, "greet")
	serve(connect(url), "greet", "hello")
	equal(string(must(nc.Request("greet", nil, patience)).Data), "hello")
}

func expectNoResponders(nc *nats.Conn, subject string) {
	_, err := nc.Request(subject, nil, patience)
	fails(err, nats.ErrNoResponders)
}
