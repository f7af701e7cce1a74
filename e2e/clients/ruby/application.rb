# An application that sends jobs to a Sidekiq server process of its own.

require_relative "jobs"

server = spawn("ruby", "-S", "sidekiq", "--require", "#{__dir__}/jobs.rb", "--concurrency", "1",
  "--environment", "production")
Thread.new do
  _, status = Process.wait2(server)
  $stdout.write("error the worker has ended: #{status}\n")
  exit!(1)
end

loop do
  begin
    Announce.perform_async
    $stdout.write("commands\n")
  rescue => error
    $stdout.write("error #{error.class}: #{error.message.split.join(" ")}\n")
  end
  sleep 0.2
end
