#pragma once

#include "connectors/kafka/sink_producer.h"

namespace tailrace::kafka {

// What is committed. Disturbs no producer.
events::Ledger read_ledger_topic(const Address& address, const std::string& topic, const std::stop_token& stop);

// Has the producer take over from the last one, and mends what Kafka left half done. The ledger that results says
// exactly which events a read_committed consumer gets.
events::Ledger recover(SinkProducer& producer, const Address& address, const std::stop_token& stop);

}  // namespace tailrace::kafka
