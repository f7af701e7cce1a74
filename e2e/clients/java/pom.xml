<project>
  <!-- Only lists the libraries. The xtask compiles the programs. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>rs.valkey-operator</groupId>
  <artifactId>clients</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>io.lettuce</groupId>
      <artifactId>lettuce-core</artifactId>
      <version>7.9.0.RELEASE</version>
    </dependency>
    <dependency>
      <groupId>redis.clients</groupId>
      <artifactId>jedis</artifactId>
      <version>8.0.2</version>
    </dependency>
    <!-- Without it, what the clients log is dropped. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
