private: main
