# What both the application and Sidekiq's server process load.

require "sidekiq"

MODE, HOST, USERNAME, PASSWORD = ENV.values_at("MODE", "HOST", "USERNAME", "PASSWORD")
SENTINEL_HOST, SENTINEL_GROUP = ENV.values_at("SENTINEL_HOST", "SENTINEL_GROUP")
PORT = ENV["PORT"].to_i

abort "sidekiq has no mode #{MODE}" unless %w[Service Sentinel].include?(MODE)

# manual: begin
address =
  case MODE
  when "Service" then {host: HOST, port: PORT}
  when "Sentinel" then {sentinels: [{host: SENTINEL_HOST, port: 26379}], name: SENTINEL_GROUP}
  end
redis = {**address, username: USERNAME, password: PASSWORD}
Sidekiq.configure_server { |config| config.redis = redis }
Sidekiq.configure_client { |config| config.redis = redis }
# manual: end

$stdout.sync = true
Sidekiq.default_configuration.logger = Sidekiq::Logger.new($stderr, level: :warn)

class Announce
  include Sidekiq::Job

  def perform
    $stdout.write("message\n")
  end
end
