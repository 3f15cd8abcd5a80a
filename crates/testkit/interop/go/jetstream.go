package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const withJetStream = "jetstream { store_dir: store }"

func init() {
	scenarios["jetstream-manage"] = scenario{config: withJetStream, run: jetStreamManage}
	scenarios["jetstream-publish"] = scenario{config: withJetStream, run: jetStreamPublish}
	scenarios["jetstream-pull"] = scenario{config: withJetStream, run: jetStreamPull}
	scenarios["jetstream-work-queue"] = scenario{config: withJetStream, run: jetStreamWorkQueue}
	scenarios["jetstream-ordered"] = scenario{config: withJetStream, run: jetStreamOrdered}
	scenarios["jetstream-push"] = scenario{config: withJetStream, run: jetStreamPush}
}

// The library gives each call without a deadline five seconds.
var background = context.Background()

// orders creates the stream ORDERS, and stores "0", "1" and so on under orders.new.
func orders(url string, retention jetstream.RetentionPolicy, count int) (jetstream.JetStream, jetstream.Stream) {
	js := must(jetstream.New(connect(url)))
	config := jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}, Retention: retention, AllowDirect: true}
	stream := must(js.CreateStream(background, config))
	acks := make([]jetstream.PubAckFuture, count)
	for i := range acks {
		acks[i] = must(js.PublishAsync("orders.new", fmt.Append(nil, i)))
	}
	for i, ack := range acks {
		equal(await(ack.Ok()).Sequence, uint64(i+1))
	}
	return js, stream
}

func jetStreamManage(url string) {
	js, stream := orders(url, jetstream.LimitsPolicy, 5)
	equal(must(js.StreamNameBySubject(background, "orders.new")), "ORDERS")
	_, err := js.CreateStream(background, jetstream.StreamConfig{Name: "ORDERS"})
	fails(err, jetstream.ErrStreamNameAlreadyInUse)

	config := stream.CachedInfo().Config
	config.MaxMsgs = 3
	equal(must(js.UpdateStream(background, config)).CachedInfo().State.FirstSeq, 3)
	check(stream.SecureDeleteMsg(background, 5))
	equal(string(must(stream.GetLastMsgForSubject(background, "orders.new")).Data), "3")
	check(stream.Purge(background, jetstream.WithPurgeKeep(1)))
	_, err = stream.GetMsg(background, 3)
	fails(err, jetstream.ErrMsgNotFound)

	_, err = stream.Consumer(background, "missing")
	fails(err, jetstream.ErrConsumerNotFound)
	equal(must(js.AccountInfo(background)).Streams, 1)
	check(js.DeleteStream(background, "ORDERS"))
	_, err = js.Stream(background, "ORDERS")
	fails(err, jetstream.ErrStreamNotFound)
}

func jetStreamPublish(url string) {
	js, _ := orders(url, jetstream.LimitsPolicy, 2000)
	for _, duplicate := range []bool{false, true} {
		ack := must(js.Publish(background, "orders.new", nil, jetstream.WithMsgID("once")))
		equal(*ack, jetstream.PubAck{Stream: "ORDERS", Sequence: 2001, Duplicate: duplicate})
	}
	_, err := js.Publish(background, "orders.new", nil, jetstream.WithExpectLastSequence(1))
	fails(err, &jetstream.APIError{ErrorCode: jetstream.JSErrCodeStreamWrongLastSequence})
	_, err = js.Publish(background, "elsewhere", nil, jetstream.WithRetryAttempts(0))
	fails(err, jetstream.ErrNoStreamResponse)
}

func jetStreamPull(url string) {
	_, stream := orders(url, jetstream.LimitsPolicy, 3)
	consumer := must(stream.CreateConsumer(background, jetstream.ConsumerConfig{Durable: "C"}))
	check(must(consumer.Next()).Nak())
	for redelivered := false; !redelivered; {
		// The nak is not confirmed, so newer messages may come before the redelivery.
		message := must(consumer.Next(jetstream.FetchMaxWait(patience)))
		redelivered = string(message.Data()) == "0"
		equal(must(message.Metadata()).NumDelivered == 2, redelivered)
		check(message.DoubleAck(background))
	}
	rest := must(consumer.FetchNoWait(10))
	for message := range rest.Messages() {
		check(message.DoubleAck(background))
	}
	check(rest.Error())
	equal(must(consumer.Info(background)).AckFloor.Stream, 3)
	_, err := consumer.Next(jetstream.FetchMaxWait(50 * time.Millisecond))
	fails(err, nats.ErrTimeout)
}

func jetStreamWorkQueue(url string) {
	const count = 1000
	_, stream := orders(url, jetstream.WorkQueuePolicy, count)
	consumer := must(stream.CreateConsumer(background, jetstream.ConsumerConfig{Durable: "C"}))
	done := make(chan string, count)
	for range 3 {
		defer must(consumer.Consume(func(message jetstream.Msg) {
			check(message.DoubleAck(background))
			done <- string(message.Data())
		}, jetstream.PullMaxMessages(50))).Stop()
	}
	seen := map[string]bool{}
	for range count {
		seen[await(done)] = true
	}
	equal(len(seen), count)
	equal(must(stream.Info(background)).State.Msgs, 0)
}

func jetStreamOrdered(url string) {
	_, stream := orders(url, jetstream.LimitsPolicy, 2000)
	consumer := must(stream.OrderedConsumer(background, jetstream.OrderedConsumerConfig{}))
	messages := must(consumer.Messages())
	defer messages.Stop()
	for i := range 2000 {
		equal(string(must(messages.Next()).Data()), fmt.Sprint(i))
		if i == 100 {
			// The library notices, and carries on with a new consumer.
			check(stream.DeleteConsumer(background, consumer.CachedInfo().Name))
		}
	}
}

// jetStreamPush moves enough bytes to need flow control.
func jetStreamPush(url string) {
	js, _ := orders(url, jetstream.LimitsPolicy, 0)
	padding := strings.Repeat("x", 100_000)
	for i := range 200 {
		must(js.Publish(background, "orders.big", fmt.Append(nil, i, padding)))
	}
	sub := must(must(connect(url).JetStream()).SubscribeSync("orders.big", nats.OrderedConsumer()))
	for i := range 200 {
		equal(string(must(sub.NextMsg(patience)).Data) == fmt.Sprint(i, padding), true)
	}
}
